import sys

import pytest

from yk_shim.sandbox.binaries import find_program
from yk_shim.sandbox.errors import SandboxError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and no means of filling it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setitem(sys.modules, "rattler", None)
    return tmp_path / "cache"


def test_the_users_own_programs_need_no_download(tmp_path, monkeypatch, cache):
    (tmp_path / "etcd").touch(mode=0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert find_program("etcd") == tmp_path / "etcd"
    assert not cache.exists()


def test_a_misspelt_assets_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "typo"))
    with pytest.raises(SandboxError, match="typo is not a folder"):
        find_program("etcd")


def test_without_the_extra_the_message_says_what_to_install():
    with pytest.raises(SandboxError, match="pip install py-rattler"):
        find_program("etcd")


def test_what_a_killed_download_left_is_removed(cache):
    leftover = cache / "yk-shim/partial/prefix/bin"
    leftover.mkdir(parents=True)
    with pytest.raises(SandboxError):
        find_program("etcd")
    assert not leftover.exists()


def test_an_unusable_cache_folder_is_named(cache):
    cache.touch()
    with pytest.raises(SandboxError, match=r"cannot store the control plane in .*cache.*XDG_CACHE_HOME"):
        find_program("etcd")
