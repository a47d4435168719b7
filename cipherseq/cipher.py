"""The repeating-key XOR cipher."""

from itertools import cycle

from cipherseq.errors import require


def xor(line: bytes, key: bytes) -> bytes:
    """Encipher or decipher one line. The key restarts on every line."""
    require(key, "The key is empty. Set data.key to at least one character.")
    return bytes(byte ^ key_byte for byte, key_byte in zip(line, cycle(key)))


def to_bits(line: bytes) -> str:
    """Eight characters a byte, most significant bit first."""
    return "".join(f"{byte:08b}" for byte in line)
