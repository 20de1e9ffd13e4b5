"""Texts that several tests use."""

QUEUE = "yunikorn.apache.org/queue"
APP_ID = "yunikorn.apache.org/app-id"


def pod(*labels, name="p", annotations=(), namespace=None):
    """The first label is on line 6."""
    lines = ["apiVersion: v1", "kind: Pod", "metadata:", f"  name: {name}", "  labels:"]
    lines += [f"    {label}" for label in labels]
    lines += ["  annotations:", *(f"    {each}" for each in annotations)] if annotations else []
    lines += [f"  namespace: {namespace}"] if namespace else []
    return "\n".join([*lines, "spec: {containers: [{name: main, image: pause}]}", ""])


def conflicting(name="p", **more):
    """The losing label is on line 7."""
    return pod(f"{QUEUE}: root.a", "queue: root.b", name=name, **more)


def stream(*documents):
    return "---\n".join(documents)
