"""Keeping a report or a proposal as an object, so that a hash which cites it can be opened later."""

from hotlstore.errors import InputError
from hotlstore.history.runs import as_store
from hotlstore.redaction import Redactor
from hotlstore.store import Binding, Listing, Location, Store, Transaction, Version, bind, object_id

DOCUMENT = "document"


def save_document(store: Store | Location, kind: str, data: bytes) -> str:
    """Store exactly these bytes, and return their SHA-256. `kind` is a word such as `report`."""
    if counts := Redactor().redact(data).counts:
        raise InputError(
            f"the {kind} holds what looks like a secret ({', '.join(counts)}), and masking it would change "
            "the hash that cites it: it was not saved"
        )

    def build(transaction: Transaction, saved: Binding | None) -> Version | None:
        if saved:
            return None
        return Version(transaction.put_listing(Listing({f"{kind}.json": transaction.put(data)})), {"kind": kind})

    bind(as_store(store, create=True), DOCUMENT, object_id(data), build)
    return object_id(data)
