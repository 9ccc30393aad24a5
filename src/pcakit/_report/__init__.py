"""A fit as a picture or a page, for someone who was not there."""

from pcakit._report.page import report
