"""How the dumps, manifests and baselines of earlier releases are brought to the newest form as they are read."""

from collections.abc import Sequence

import msgspec

from spscore.store.records import Fields

_FIRST_METHODS = {
    *("maxprob", "mcd", "mcd_lite", "calib_c", "calib_r", "calib_t", "calib_mcd", "auto", "entropy", "margin"),
    *("pnorm", "mcd_variance", "bald", "mahalanobis", "ensemble"),
}
"""Up to version 2, no user's method could have one of these names. `added_methods` listed the other built-in ones."""


class _Version2(msgspec.Struct):
    """The fields that version 3 changed or is derived from. Version 1 has the same ones."""

    conditions: Fields
    fits: dict[str, str] = {}
    added_methods: list[str] = []


def upgraded_dump(fields: Fields, methods: Sequence[str]) -> Fields:
    """`methods` are those that the dump has a column for."""
    if fields["format_version"] >= 3:
        return fields
    earlier = msgspec.convert(fields, _Version2)
    builtin = _FIRST_METHODS.union(earlier.added_methods)
    origins = {name: "builtin" if name in builtin else "custom" for name in methods}
    if fields.get("paired_by", "content") == "content":
        return fields | {"origins": origins}
    # A dump of a table had placeholders for the run that it lacked, and only its fitted methods were recorded.
    conditions = {key: value for key, value in earlier.conditions.items() if key in ("labels", "unit")}
    computed = {name: origin for name, origin in origins.items() if name in (*earlier.fits, *earlier.added_methods)}
    return fields | {"model": None, "conditions": conditions, "origins": computed}


class _Manifest(msgspec.Struct):
    route: str
    graphs: list[Fields]


def upgraded_manifest(fields: Fields) -> Fields:
    """Every tuned graph gives hidden states, though the earliest manifests do not say so."""
    earlier = msgspec.convert(fields, _Manifest)
    if earlier.route != "tuned" or any(graph.get("hidden_states") for graph in earlier.graphs):
        return fields
    return fields | {"graphs": [graph | {"hidden_states": True} for graph in earlier.graphs]}
