"""Joining two parts of a FROM clause."""

from collections.abc import Callable
from dataclasses import replace

from eltkit.transpile.scopes import Item, Scope, Sources
from eltkit.transpile.values import Node, UntranslatableError


def join(node: Node, left: Sources, right: Sources, scope_of: Callable[[Sources], Scope]) -> Sources:
    kind, style = node["join_type"].replace("OUTER", "FULL"), node["ref_type"]
    if style not in ("REGULAR", "NATURAL", "CROSS") or kind not in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"):
        raise UntranslatableError(f"{kind if style == 'REGULAR' else style} JOIN")
    if (left.filters and kind in ("RIGHT", "FULL")) or (right.filters and kind != "INNER"):
        raise UntranslatableError("a SEMI or ANTI JOIN inside an outer join", "Move it to a WITH clause.")
    scope = scope_of(Sources(items=[*left.items, *right.items]))
    shared = node["using_columns"]
    if style == "NATURAL":
        shared = [item.name for item in left.items if not item.hidden and right.find(item.name)]
    pairs = [(ours, theirs) for name in shared if (ours := left.find(name)) and (theirs := right.find(name))]
    tests = [scope.compare(ours.value, "=", theirs.value) for ours, theirs in pairs]
    condition = scope.test(node["condition"]) if node["condition"] else " AND ".join(tests)
    if kind in ("SEMI", "ANTI"):
        exists = f"{'NOT ' if kind == 'ANTI' else ''}EXISTS (SELECT 1 FROM {right.sql} WHERE {condition})"
        return replace(left, filters=[*left.filters, exists])
    other = f"({right.sql})" if right.joined else right.sql
    sql = f"{left.sql} {kind} JOIN {other} ON {condition}" if condition else f"{left.sql} CROSS JOIN {other}"
    merged, items = dict(pairs), []
    for item in scope.sources.items:
        if theirs := merged.get(item):
            both = scope.coalesce([item.value, theirs.value]) if kind == "FULL" else None
            items.append(Item(item.name, both or (theirs if kind == "RIGHT" else item).value))
        items.append(replace(item, hidden=True) if item in merged or item in merged.values() else item)
    return Sources(sql, items, [*left.filters, *right.filters], joined=True)
