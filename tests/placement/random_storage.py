"""Random storage: classes, drivers and their limits, volumes, and claims in every state."""

from tests.placement.vocabulary import EBS, ENDING, GCE, HOST, MIGRATED, OLD_ZONE, REGION, ZONE, manifest

FAST, SLOW = "fast.example.com", "slow.example.com"
_PROVISIONERS = {"local": "kubernetes.io/no-provisioner", "zonal": FAST, "metered": SLOW, "instant": FAST}
_MODES = ["ReadWriteOnce", "ReadWriteMany"]


class Storage:
    def __init__(self, dice, nodes):
        self._dice, self._nodes = dice, nodes
        self.objects = []
        self._claims = {}
        # Which of two equal volumes kube-scheduler takes depends on the order of a Go map, so no two are equal.
        self._sizes = dice.sample(range(1024, 6144), 1000)
        self.objects += map(self.storage_class, _PROVISIONERS)
        self.objects += [self.driver(FAST), self.driver(SLOW)]
        self.objects += [self.csi_node(node) for node in nodes if dice.chance(0.85)]
        self.objects += [self.capacity(f"capacity-{number}") for number in range(3)]
        self.objects += [self.free_volume(f"free-{number}") for number in range(10)]
        for number in range(24):
            namespace = dice.namespace()
            self._claims.setdefault(namespace, []).append(self._claim(f"claim-{number}", namespace))

    def inline_disk(self):
        dice = self._dice
        disk, read_only = dice.choice(["one", "one", "one", "two"]), dice.chance(0.5)
        monitors = dice.some(["127.0.0.2:6789", "127.0.0.3:6789", "127.0.0.4:6789"], 1, 2)
        sources = {
            "awsElasticBlockStore": {"volumeID": disk},
            "gcePersistentDisk": {"pdName": disk},
            "iscsi": {"iqn": f"iqn.2026-01.com.example:{disk}", "targetPortal": monitors[0], "lun": dice.randint(0, 1)},
            "rbd": {"monitors": monitors, "image": disk, "pool": dice.choice(["rbd", "rbd", "rbd", "cold"])},
        }
        kind = dice.choice(list(sources))
        return {"name": "disk", kind: sources[kind] | {"readOnly": read_only}}

    def claims_for(self, pod):
        dice, known = self._dice, self._claims.get(pod["metadata"]["namespace"], [])
        names = [claim["metadata"]["name"] for claim in dice.sample(known, min(len(known), dice.choice([1, 1, 2, 3])))]
        names += ["missing"] * dice.chance(0.02)
        return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]

    def ephemeral_for(self, pod):
        metadata = pod["metadata"]
        if self._dice.chance(0.9):
            claim = self._claim(f"{metadata['name']}-scratch", metadata["namespace"])
            # On a placed pod, a foreign claim is an internal error to kube-scheduler, which fails other pods with it.
            uid = metadata["uid"] if "nodeName" in pod["spec"] or self._dice.chance(0.8) else "an-earlier-pod"
            owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": uid, "controller": True}
            claim["metadata"]["ownerReferences"] = [owner]
        template = {"spec": {"accessModes": _MODES[:1], "resources": {"requests": {"storage": "1Gi"}}}}
        return {"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}

    def storage_class(self, name):
        dice = self._dice
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in dice.some("abc", 1, 2)]
        return manifest(
            "StorageClass",
            name,
            provisioner=_PROVISIONERS[name],
            volumeBindingMode="Immediate" if name == "instant" else "WaitForFirstConsumer",
            **dice.maybe(0.8 if name == "zonal" else 0.1, allowedTopologies=zones),
        )

    def driver(self, name):
        return manifest("CSIDriver", name, spec={"storageCapacity": self._dice.chance(0.9 if name == SLOW else 0.1)})

    def csi_node(self, node):
        dice = self._dice
        drivers = [
            {"name": name, "nodeID": node} | dice.maybe(0.8, allocatable={"count": dice.choice([0, 1, 1, 2, 2, 3])})
            for name in dice.some([FAST, SLOW, EBS, GCE], 2, 4)
        ]
        migrated = dice.maybe(0.6, **{MIGRATED: "kubernetes.io/aws-ebs,kubernetes.io/gce-pd"})
        return manifest("CSINode", node, annotations=migrated, spec={"drivers": drivers})

    def capacity(self, name):
        dice = self._dice
        return manifest(
            "CSIStorageCapacity",
            name,
            namespace="lab",
            storageClassName=dice.choice(["metered"] * 5 + ["zonal"]),
            **dice.maybe(0.9, capacity=dice.choice(["2Gi", "4Gi", "8Gi"])),
            **dice.maybe(0.3, maximumVolumeSize=dice.choice(["1Gi", "4Gi"])),
            **dice.maybe(0.9, nodeTopology=dice.maybe(0.9, matchLabels={ZONE: dice.choice("abc")})),
        )

    def free_volume(self, name):
        dice = self._dice
        volume = self._volume(name, dice.choice(["local"] * 4 + ["zonal"]), pinned=0.9)
        volume["status"] = {"phase": "Available" if dice.chance(0.9) else "Released"}
        volume["spec"] |= dice.maybe(0.1, volumeMode="Block")
        volume["spec"] |= dice.maybe(0.1 * ("csi" in volume["spec"]), volumeAttributesClassName="gold")
        volume["metadata"] |= dice.maybe(0.1, deletionTimestamp=ENDING)
        return volume

    def _volume(self, name, storage_class, pinned):
        dice = self._dice
        driver = {"csi": {"driver": dice.choice([FAST, FAST, SLOW]), "volumeHandle": name}}
        in_tree = {"awsElasticBlockStore": {"volumeID": name}}
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": f"{self._sizes.pop()}Mi"},
            "accessModes": dice.choice([_MODES, _MODES, _MODES[:1]]),
            **dice.choices([driver, in_tree, {"hostPath": {"path": "/data"}}], (7, 2, 1))[0],
        }
        if dice.chance(pinned):
            on_hosts = {"key": HOST, "operator": "In", "values": dice.some(self._nodes, 1, 3)}
            term = {"matchExpressions": [dice.choice([on_hosts, dice.requirement(ZONE, "abc")])]}
            by_name = {"key": "metadata.name", "operator": "In", "values": [dice.choice(self._nodes)]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term | dice.maybe(0.1, matchFields=[by_name])]}}
        return manifest("PersistentVolume", name, labels={"speed": dice.choice(["high", "low"])}, spec=spec)

    def _claim(self, name, namespace):
        dice = self._dice
        spec = {
            "accessModes": [dice.choices([*_MODES, "ReadWriteOncePod"], (6, 2, 1))[0]],
            "resources": {"requests": {"storage": dice.choice(["1Gi", "2Gi", "3Gi", "4Gi"])}},
            "storageClassName": dice.choices([*_PROVISIONERS, "unknown"], (12, 6, 8, 1, 1))[0],
        }
        claim = manifest("PersistentVolumeClaim", name, namespace=namespace, spec=spec, status={"phase": "Pending"})
        self.objects.append(claim)
        if dice.chance(0.5):
            self._bind(claim)
        else:
            self._leave_unbound(claim)
        claim["metadata"] |= dice.maybe(0.02, deletionTimestamp=ENDING)
        return claim

    def _bind(self, claim):
        dice, volume = self._dice, self._reserved_volume(claim, pinned=0.3)
        name = claim["spec"]["volumeName"] = volume["metadata"]["name"]
        claim["status"]["phase"] = "Lost" if dice.chance(0.03) else "Bound"
        claim["metadata"]["annotations"] |= dice.maybe(0.97, **{"pv.kubernetes.io/bind-completed": "yes"})
        volume["status"]["phase"] = "Bound"
        if dice.chance(0.5):
            places = [(ZONE, "a"), (ZONE, "b__c"), (OLD_ZONE, "a__b"), (OLD_ZONE, "b"), (REGION, "north")]
            volume["metadata"]["labels"] |= dict(dice.some(places, 1, 2))
        if dice.chance(0.97):
            self.objects.append(volume)
        if "csi" in volume["spec"] and dice.chance(0.4):
            source, driver = {"persistentVolumeName": name}, volume["spec"]["csi"]["driver"]
            spec = {"attacher": driver, "nodeName": dice.choice(self._nodes), "source": source}
            self.objects.append(manifest("VolumeAttachment", name, spec=spec))

    def _leave_unbound(self, claim):
        dice, spec, annotations = self._dice, claim["spec"], claim["metadata"]["annotations"]
        spec |= dice.maybe(0.2, selector={"matchLabels": {"speed": "high"}})
        spec |= dice.maybe(0.05, volumeMode="Block") | dice.maybe(0.05, volumeAttributesClassName="gold")
        if dice.chance(0.15):
            annotations["volume.kubernetes.io/selected-node"] = dice.choice(self._nodes)
        if dice.chance(0.15):
            self.objects.append(self._reserved_volume(claim, pinned=0.8))
        if dice.chance(0.1):
            annotations["volume.beta.kubernetes.io/storage-class"] = spec.pop("storageClassName")

    def _reserved_volume(self, claim, pinned):
        metadata = claim["metadata"]
        volume = self._volume(f"volume-of-{metadata['name']}", claim["spec"]["storageClassName"], pinned)
        reference = {"namespace": metadata["namespace"], "name": metadata["name"]}
        volume["spec"]["claimRef"] = reference | self._dice.maybe(0.7, uid=metadata["uid"])
        return volume | {"status": {"phase": "Available"}}
