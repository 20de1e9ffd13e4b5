"""The four volume filters of the plain reference."""

import copy

from kubernetes.utils import parse_quantity

from tests.placement.reference_basics import dig, labels_of, matches_node_selector, selects
from tests.placement.vocabulary import EBS, EBS_ZONE, GCE, MIGRATED, OLD_REGION, OLD_ZONE, REGION, ZONE

_CURRENT_KEYS = {ZONE: ZONE, REGION: REGION, OLD_ZONE: ZONE, OLD_REGION: REGION}


def _claim_names(pod):
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"], False
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}", True


def _claims(facts, pod, with_ephemeral=True):
    """Those that exist."""
    names = [name for name, ephemeral in _claim_names(pod) if with_ephemeral or not ephemeral]
    return list(
        filter(None, (facts.get("PersistentVolumeClaim", name, pod["metadata"]["namespace"]) for name in names))
    )


def _annotation(found, key):
    return dig(found, "metadata", "annotations", key)


def _class_name(claim):
    return _annotation(claim, "volume.beta.kubernetes.io/storage-class") or claim["spec"].get("storageClassName")


def _class(facts, claim):
    return facts.get("StorageClass", _class_name(claim))


def _volume(facts, claim):
    return facts.get("PersistentVolume", claim["spec"].get("volumeName"))


def _size(found):
    return parse_quantity(
        dig(found, "spec", "capacity", "storage") or found["spec"]["resources"]["requests"]["storage"]
    )


def _claims_are_usable(facts, pod, node):
    for name, ephemeral in _claim_names(pod):
        claim = facts.get("PersistentVolumeClaim", name, pod["metadata"]["namespace"])
        if claim is None or "deletionTimestamp" in claim["metadata"] or claim["status"]["phase"] == "Lost":
            return False
        owners = claim["metadata"].get("ownerReferences", ())
        if ephemeral and not any(each["uid"] == pod["metadata"]["uid"] and each.get("controller") for each in owners):
            return False
        if claim["spec"].get("volumeName"):
            if not _annotation(claim, "pv.kubernetes.io/bind-completed") or _volume(facts, claim) is None:
                return False
        elif dig(_class(facts, claim), "volumeBindingMode") != "WaitForFirstConsumer":
            return False
    return True


def _clash(one, other):
    for kind, identity in (
        ("awsElasticBlockStore", ["volumeID"]),
        ("gcePersistentDisk", ["pdName"]),
        ("iscsi", ["iqn"]),
        ("rbd", ["pool", "image"]),
    ):
        if kind in one and kind in other and all(one[kind][key] == other[kind][key] for key in identity):
            if kind == "rbd" and not set(one[kind]["monitors"]) & set(other[kind]["monitors"]):
                return False
            return kind == "awsElasticBlockStore" or not (one[kind].get("readOnly") and other[kind].get("readOnly"))
    return False


def _restrictions(facts, pod, node):
    present = [volume for other in facts.pods_on(node) for volume in other["spec"].get("volumes", ())]
    if any(_clash(volume, other) for volume in pod["spec"].get("volumes", ()) for other in present):
        return False
    for claim in _claims(facts, pod, with_ephemeral=False):
        if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
            named = (claim["metadata"]["name"], False)
            for other, _ in facts.placed:
                if other["metadata"]["namespace"] == pod["metadata"]["namespace"] and named in _claim_names(other):
                    return False
    return True


def _identity(source):
    for kind, driver, field in (("awsElasticBlockStore", EBS, "volumeID"), ("gcePersistentDisk", GCE, "pdName")):
        if kind in source:
            return driver, source[kind][field]
    return (source["csi"]["driver"], source["csi"]["volumeHandle"]) if "csi" in source else None


def _attachments(facts, pod):
    """Each as its driver and something that tells it from the driver's others."""
    found = set(map(_identity, pod["spec"].get("volumes", ())))
    for claim in _claims(facts, pod):
        if volume := _volume(facts, claim):
            found.add(_identity(volume["spec"]))
        elif storage_class := _class(facts, claim):
            found.add((storage_class["provisioner"], claim["metadata"]["uid"]))
    return found - {None}


def _limits(facts, pod, node):
    name, wanted = node["metadata"]["name"], _attachments(facts, pod)
    if not wanted:
        return True
    present = set().union(*(_attachments(facts, other) for other in facts.pods_on(node)))
    new = wanted - present
    for attachment in facts.all("VolumeAttachment"):
        volume = facts.get("PersistentVolume", attachment["spec"]["source"]["persistentVolumeName"])
        if attachment["spec"]["nodeName"] == name and (csi := dig(volume, "spec", "csi")):
            present.add((attachment["spec"]["attacher"], csi["volumeHandle"]))
    for driver in dig(facts.get("CSINode", name), "spec", "drivers") or ():
        added, attached = (sum(owner == driver["name"] for owner, _ in group) for group in (new, present))
        if added and "allocatable" in driver and attached + added > driver["allocatable"]["count"]:
            return False
    return True


def _reaches(volume, node):
    required = dig(volume, "spec", "nodeAffinity", "required")
    return required is None or matches_node_selector(required, labels_of(node), None)


def _as_seen_from(facts, volume, node):
    """To a node that has moved to the CSI driver, an EBS volume's zone is in the driver's own label."""
    migrated = _annotation(facts.get("CSINode", node["metadata"]["name"]), MIGRATED)
    if not migrated or "awsElasticBlockStore" not in volume["spec"]:
        return volume
    terms = copy.deepcopy(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")) or []
    about_zone = [each for term in terms for each in term["matchExpressions"] if each["key"] == ZONE]
    labelled = labels_of(volume).get(ZONE) or labels_of(volume).get(OLD_ZONE)
    if any(each.get("values") for each in about_zone):
        for each in about_zone:
            each["key"] = EBS_ZONE
    elif zones := labels_of(volume).get(ZONE) if about_zone else labelled:
        terms = terms or [{"matchExpressions": []}]
        for term in terms:
            term["matchExpressions"].append({"key": EBS_ZONE, "operator": "In", "values": zones.split("__")})
    return {"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}} if terms else volume


def _is_reserved_for(volume, claim):
    reference, metadata = volume["spec"].get("claimRef", {}), claim["metadata"]
    named = (reference.get("namespace"), reference.get("name")) == (metadata["namespace"], metadata["name"])
    return named and reference.get("uid", metadata["uid"]) == metadata["uid"]


def _match(claim, volumes, node):
    spec = claim["spec"]
    suitable = [
        volume
        for volume in volumes
        if volume["spec"]["storageClassName"] == _class_name(claim)
        and _size(volume) >= _size(claim)
        and volume["spec"].get("volumeMode", "Filesystem") == spec.get("volumeMode", "Filesystem")
        and volume["spec"].get("volumeAttributesClassName") == spec.get("volumeAttributesClassName")
        and "deletionTimestamp" not in volume["metadata"]
    ]
    for volume in suitable:
        if _is_reserved_for(volume, claim):
            return volume if _reaches(volume, node) else None
    free = [
        volume
        for volume in suitable
        if "claimRef" not in volume["spec"]
        and volume["status"]["phase"] == "Available"
        and selects(spec.get("selector", {}), labels_of(volume))
        and set(spec["accessModes"]) <= set(volume["spec"]["accessModes"])
        and _reaches(volume, node)
    ]
    return min(free, key=_size, default=None)


def _can_provision(facts, claim, node):
    storage_class, labels = _class(facts, claim), labels_of(node)
    if storage_class["provisioner"] == "kubernetes.io/no-provisioner":
        return False
    allowed = [
        all(labels.get(each["key"]) in each["values"] for each in term["matchLabelExpressions"])
        for term in storage_class.get("allowedTopologies", ())
    ]
    if allowed and not any(allowed):
        return False
    return not dig(facts.get("CSIDriver", storage_class["provisioner"]), "spec", "storageCapacity") or any(
        capacity["storageClassName"] == _class_name(claim)
        and selects(capacity.get("nodeTopology"), labels)
        and parse_quantity(capacity.get("maximumVolumeSize", capacity.get("capacity", 0))) >= _size(claim)
        for capacity in facts.all("CSIStorageCapacity")
    )


def _binding(facts, pod, node):
    volumes = facts.all("PersistentVolume")
    for claim in sorted(_claims(facts, pod), key=_size):
        if bound := _volume(facts, claim):
            passes = _reaches(_as_seen_from(facts, bound, node), node)
        elif selected := _annotation(claim, "volume.kubernetes.io/selected-node"):
            passes = selected == node["metadata"]["name"] and _can_provision(facts, claim, node)
        elif volume := _match(claim, volumes, node):
            volumes.remove(volume)
            passes = True
        else:
            passes = _can_provision(facts, claim, node)
        if not passes:
            return False
    return True


def _zones(facts, pod, node):
    labels = labels_of(node)
    return not labels.keys() & _CURRENT_KEYS.keys() or all(
        labels.get(key, labels.get(_CURRENT_KEYS[key])) in places.split("__")
        for claim in _claims(facts, pod, with_ephemeral=False)
        for key, places in labels_of(_volume(facts, claim)).items()
        if key in _CURRENT_KEYS
    )


# The others rely on the first.
RULES = (_claims_are_usable, _restrictions, _limits, _binding, _zones)
