"""The one place that finds and removes secrets."""

from hotlstore.redaction.redactor import Redacted, Redactor
from hotlstore.redaction.rules import RULES_VERSION

__all__ = ["RULES_VERSION", "Redacted", "Redactor"]
