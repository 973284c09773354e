"""What the topics of `strop.app` are built from."""

from strop.app.core.callers import Caller
from strop.app.core.lookup import the_agent, the_only
from strop.app.core.models import Action, Outcome, Request, Result
from strop.app.core.operations import Answer, Operation, action, operations, question
from strop.app.core.paging import Filter, Listing, Page, TimedListing, page_of, paged
from strop.app.core.session import Session, together
from strop.app.roles import Role

__all__ = [
    "Action",
    "Answer",
    "Caller",
    "Filter",
    "Listing",
    "Operation",
    "Outcome",
    "Page",
    "Request",
    "Result",
    "Role",
    "Session",
    "TimedListing",
    "action",
    "operations",
    "page_of",
    "paged",
    "question",
    "the_agent",
    "the_only",
    "together",
]
