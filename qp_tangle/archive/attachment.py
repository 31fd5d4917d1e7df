"""A result's report, as a further file of its slide's item."""

from pathlib import Path

from qp_tangle.archive.slides import ArchiveSlide


def attach_report(slide: ArchiveSlide, report: Path, earlier_name: str | None) -> None:
    """Replace the earlier result's report. The viewer goes on showing the slide's own file."""
    archive, item_id = slide.archive, slide.item["_id"]
    for file in archive.files(item_id):
        if file["name"] in (report.name, earlier_name):
            archive.request("DELETE", f"file/{file['_id']}")
    if report.exists():
        archive.upload(item_id, report)
