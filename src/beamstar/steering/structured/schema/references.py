"""Where a schema's references lead.

A `$dynamicRef` leads to the anchor of its name in the outermost resource that was entered on the
way to it. So a schema that is reached with other anchors in force counts as another schema, and
each reference then has one target. `$recursiveRef` is the same, with an anchor that has no name.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urldefrag

from jsonschema_specifications import REGISTRY
from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from beamstar.search.result import Json

if TYPE_CHECKING:
    from referencing._core import Resolver

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_MALFORMED = (Unresolvable, AttributeError, TypeError, ValueError)


class Place(NamedTuple):
    """A schema, with all that its references depend on."""

    schema: Json
    resolver: "Resolver[Json]"
    anchors: Mapping[str, tuple[Json, "Resolver[Json]"]]
    """The dynamic anchors in force, by name."""

    @property
    def identity(self) -> Hashable:
        return id(self.schema), frozenset(id(schema) for schema, _ in self.anchors.values())


class References:
    """Moves among the places of one schema, and of the metaschemas that it may refer to."""

    def __init__(self, schema: Json, draft: Specification[Json]) -> None:
        self._draft = draft
        self._anchors: dict[int, dict[str, Json]] = {}  # by the identity of their resource
        resolver = REGISTRY.resolver_with_root(draft.create_resource(schema))
        self.root = self._entered(Place(schema, resolver, {}), schema)

    def inside(self, place: Place, part: Json) -> Place:
        """The place of a schema that stands in another."""
        if not _is_resource(part):
            return place._replace(schema=part)
        resolver = place.resolver.in_subresource(self._draft.create_resource(part))
        return self._entered(Place(part, resolver, place.anchors), part)

    def follow(self, place: Place, keyword: str, reference: Json) -> Place | None:
        """The target of one of `REFERENCES`, if it has one."""
        try:
            uri, name = urldefrag(reference)
            resource = place.resolver.lookup(uri or "#")
            if name in (own := self._anchors_of(resource.contents)):
                if keyword != "$ref" and name in place.anchors:
                    return Place(*place.anchors[name], place.anchors)
                schema, resolver = own[name], resource.resolver
            else:
                found = resource.resolver.lookup(f"#{name}")
                schema, resolver = found.contents, found.resolver
        except _MALFORMED:
            return None
        target = Place(schema, resolver, place.anchors)
        with suppress(Unresolvable):  # A pointer may lead into another resource.
            target = self._entered(target, resolver.lookup("#").contents)
        return target

    def _entered(self, place: Place, resource: Json) -> Place:
        own = {name: (each, place.resolver) for name, each in self._anchors_of(resource).items()}
        return place._replace(anchors={**own, **place.anchors})

    def _anchors_of(self, resource: Json) -> dict[str, Json]:
        if id(resource) not in self._anchors:
            found = self._anchors[id(resource)] = dict(_dynamic_anchors(resource))
            if isinstance(resource, dict) and resource.get("$recursiveAnchor") is True:
                found[""] = resource
        return self._anchors[id(resource)]


def _is_resource(schema: Json) -> bool:
    return isinstance(schema, dict) and isinstance(schema.get("$id", schema.get("id")), str)


def _dynamic_anchors(schema: Json) -> Iterator[tuple[str, Json]]:
    """Those of one resource, and not of the resources inside it."""
    if isinstance(schema, dict):
        if isinstance(name := schema.get("$dynamicAnchor"), str):
            yield name, schema
        with suppress(*_MALFORMED):  # The normal form names the fault, if that part is used.
            for part in DRAFT202012.subresources_of(schema):
                if isinstance(part, dict) and "$id" not in part:
                    yield from _dynamic_anchors(part)
