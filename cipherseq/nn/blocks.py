"""The transformer block (Vaswani et al., 2017)."""

from torch import Tensor, nn

from cipherseq.nn.cache import KeysValues, LayerCache
from cipherseq.nn.convolution import ShortConvolution
from cipherseq.nn.mixers import Mixer
from cipherseq.nn.parts import Parts, Place
from cipherseq.nn.pattern import Pattern
from cipherseq.nn.positional import Rotation


class Block(nn.Module):
    """Self-attention, optional cross-attention and a feed-forward. Each has a norm and a residual connection.

    A mixer may take the place of causal self-attention, and a short convolution may stand before every sublayer.
    """

    def __init__(self, parts: Parts, place: Place, cross: bool) -> None:
        super().__init__()

        def convolution() -> Mixer | None:
            return ShortConvolution(width, parts.convolution) if parts.convolution else None

        width, own = parts.width, parts.at(place, "self")
        self.self_norm, self.self_residual, self.self_convolution = own.norm(width), own.residual(width), convolution()
        self.mixer = own.mixer(width, parts.heads) if own.mixer and place.causal else None
        if self.mixer is None:
            self.self_attention = own.new_attention()
        if cross:
            own = parts.at(place, "cross")
            self.cross_norm, self.cross_residual = own.norm(width), own.residual(width)
            self.cross_convolution, self.cross_attention = convolution(), own.new_attention()
        own = parts.at(place, "feedforward")
        self.feedforward_norm, self.feedforward_residual = own.norm(width), own.residual(width)
        self.feedforward_convolution = convolution()
        self.feedforward = own.ffn(width, parts.feedforward, parts.dropout)
        self.dropout = nn.Dropout(parts.dropout)

    def forward(
        self,
        x: Tensor,
        rotate: Rotation,
        pattern: Pattern,
        cross: tuple[KeysValues, Pattern] | None = None,
        cache: LayerCache | None = None,
    ) -> Tensor:
        """x [B, L, D] -> [B, L, D]. `cross` holds the source's keys and values, and their pattern."""

        def through(layer: Mixer | None, x: Tensor) -> Tensor:
            if layer is None:
                return x
            return layer(x, None)[0] if cache is None else cache.advance(layer, x)

        def attend_to_self(x: Tensor) -> Tensor:
            x = through(self.self_convolution, x)
            if self.mixer is not None:
                return self.dropout(through(self.mixer, x))
            keys_values = self.self_attention.keys_values(x, rotate)
            if cache is not None:
                keys_values = cache.extend(*keys_values)
            return self.dropout(self.self_attention(x, *keys_values, rotate, pattern))

        def attend_to_source(x: Tensor) -> Tensor:
            x = through(self.cross_convolution, x)
            return self.dropout(self.cross_attention(x, *source, rotate, source_pattern))

        def feed_forward(x: Tensor) -> Tensor:
            return self.dropout(self.feedforward(through(self.feedforward_convolution, x)))

        x = self.self_residual(x, self.self_norm, attend_to_self)
        if cross is not None:
            source, source_pattern = cross
            x = self.cross_residual(x, self.cross_norm, attend_to_source)
        return self.feedforward_residual(x, self.feedforward_norm, feed_forward)
