"""The repeating-key XOR cipher."""

from cipherseq.errors import require


def xor(line: bytes, key: bytes) -> bytes:
    """Encipher or decipher one line. The key restarts on every line."""
    require(key, "The key is empty. Set data.key to at least one character.")
    stream = (key * (len(line) // len(key) + 1))[: len(line)]
    return (int.from_bytes(line) ^ int.from_bytes(stream)).to_bytes(len(line))


def to_bits(line: bytes) -> str:
    """Eight characters a byte, most significant bit first."""
    return "".join(f"{byte:08b}" for byte in line)
