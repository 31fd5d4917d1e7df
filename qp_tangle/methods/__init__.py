"""Each kind of model, and the catalogue that loads one."""
