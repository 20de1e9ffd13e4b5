"""A node must match the node selector and one required affinity term. Only a change to a node can lift this."""

import numpy as np

from yk_shim.fit.shape import Constraints
from yk_shim.fit.table import Attribute, Mask, NodeTable
from yk_shim.model.objects import NodeSelectorTerm, Requirement
from yk_shim.model.selectors import satisfies

CAUSE = "not matching the pod's node selector or affinity"


def passing(table: NodeTable, constraints: Constraints) -> Mask:
    mask = table.present.copy()
    for key, value in constraints.node_selector.items():
        mask &= _label(table, key).among([value])
    if constraints.node_affinity is not None:
        any_term = np.zeros_like(mask)
        for term in constraints.node_affinity.node_selector_terms or ():
            any_term |= _matching(table, term)
        mask &= any_term
    return mask


def _matching(table: NodeTable, term: NodeSelectorTerm) -> Mask:
    mask = table.present & bool(term.match_expressions or term.match_fields)
    for requirement in term.match_expressions:
        mask &= _meeting(_label(table, requirement.key), requirement)
    for requirement in term.match_fields:
        key, operator, values = requirement.key, requirement.operator, requirement.values
        well_formed = key == "metadata.name" and operator in ("In", "NotIn") and len(values) == 1
        mask &= _meeting(table.attribute("name", lambda node: node.metadata.name), requirement) & well_formed
    return mask


def _meeting(attribute: Attribute[str], requirement: Requirement) -> Mask:
    if requirement.operator == "In":  # A look-up, because names and host labels have as many values as nodes.
        return attribute.among(requirement.values)
    return attribute.where(lambda value: satisfies(requirement, value))


def _label(table: NodeTable, key: str) -> Attribute[str]:
    return table.attribute(("label", key), lambda node: node.metadata.labels.get(key))
