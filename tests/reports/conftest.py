import shutil
import subprocess

import cv2
import numpy as np
import pytest


@pytest.fixture
def show(browser):
    """Open a file. Whatever the page's own policy blocks, or its script raises, fails the test."""
    errors = []
    with browser.new_page() as page:
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))

        def visit(path):
            page.goto(path.as_uri())
            return page

        yield visit
    assert not errors


@pytest.fixture
def printed(need, tmp_path):
    """A page's PDF: its words, and the pixels of its first sheet."""
    need(shutil.which("pdftotext"), "pdftotext on PATH")

    def to_paper(page, paper="A4"):
        page.pdf(path=(pdf := tmp_path / "page.pdf"), format=paper)
        text = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8")
        image = subprocess.check_output(["pdftoppm", "-r", "60", "-l", "1", pdf])
        return text.split(), cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)

    return to_paper
