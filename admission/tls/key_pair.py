"""A serving certificate with its key, and reading one from files."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes

from admission.errors import StartError


@dataclass(frozen=True)
class KeyPair:
    """Both in PEM. `certificate` may be a chain."""

    certificate: bytes
    key: bytes = field(repr=False)
    expires: datetime

    @classmethod
    def of(cls, chain: list[x509.Certificate], key: PrivateKeyTypes) -> "KeyPair":
        pem = serialization.Encoding.PEM
        return cls(
            b"".join(certificate.public_bytes(pem) for certificate in chain),
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
            chain[0].not_valid_after_utc,
        )


def read_key_pair(certificate_path: Path, key_path: Path) -> KeyPair:
    """Raises StartError for anything that granian would panic on."""
    try:
        chain = x509.load_pem_x509_certificates(_read("--tls-cert", certificate_path))
        public_key = chain[0].public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise StartError(f"--tls-cert {certificate_path}: not a certificate; give one in PEM") from error
    try:
        key = serialization.load_pem_private_key(_read("--tls-key", key_path), None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise StartError(f"--tls-key {key_path}: not a usable key; give one in PEM, with no password") from error
    if not _can_serve(key):
        raise StartError(f"--tls-key {key_path}: use RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519")
    if key.public_key() != public_key:
        raise StartError(f"--tls-key {key_path} is not the key of the first certificate in {certificate_path}")
    return KeyPair.of(chain, key)


def _read(flag: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise StartError(f"{flag} {path}: {error.strerror}") from error


def _can_serve(key: PrivateKeyTypes) -> bool:
    if isinstance(key, rsa.RSAPrivateKey):
        return 2048 <= key.key_size <= 4096
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    return isinstance(key, ed25519.Ed25519PrivateKey)
