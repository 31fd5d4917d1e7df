"""From a slide and a model to outlined objects, tile by tile."""
