"""The web app, the REST API and CDS Hooks, over the same functions as the command line."""

from febris.web.access import Access
from febris.web.app import create_app, serve
from febris.web.tools import Tools

__all__ = ["Access", "Tools", "create_app", "serve"]
