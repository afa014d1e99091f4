"""A slider whose number can be typed."""

import math
import time
from typing import Any

from so101_envs.viewer.widgets import BAD

# viser's own box turns "-0" into "0" as it is typed, and so -0.75 into 0.75. These rules hide it,
# and lay a text box over its place. They count from an empty marker that precedes the two rows.
_SLIDER_ROW, _BOX_ROW = "div:has(> .typed) + div", "div:has(> .typed) + div + div"
STYLE = f"""<style>
{_SLIDER_ROW} {{ height: 2.25rem; }}
{_SLIDER_ROW} .mantine-NumberInput-root {{ visibility: hidden; }}
{_BOX_ROW} {{ margin: -2.25rem 0 0 auto; width: 4.25rem; height: 2.25rem; position: relative; }}
{_BOX_ROW} div:has(> p) {{ display: none; }}
{_BOX_ROW} input {{ padding: 0 0.2em !important; letter-spacing: -0.5px; }}
div:has(> .typed.refused) + div + div input {{ color: {BAD}; border-color: {BAD}; }}
</style>"""

_TYPING_S = 0.7  # a number counts once no key has come for this long


class Slider:
    """The page must hold `STYLE`. Text that is no number in range turns red and changes nothing.

    The box sends its text at every key. So what a refused text began with is never kept.

    Attributes:
        refusal: What is wrong with the text, or "".
    """

    def __init__(
        self, gui: Any, label: str, low: float, high: float, step: float, hint: str | None = None
    ) -> None:
        self._label, self._low, self._high = label, low, high
        start = float(min(max(low, 0), high))
        self._marker = gui.add_html("")
        self._slider = gui.add_slider(label, low, high, step, start, hint=hint)
        self._box = gui.add_text(label, "")
        self._typed: tuple[float, float] | None = None  # a number, and when it will count
        self._show(start)
        # As coroutines, viser runs these in the order of the keys and drags that caused them.
        self._slider.on_update(self._on_drag)
        self._box.on_update(self._on_typing)

    @property
    def value(self) -> float:
        if (typed := self._typed) and time.monotonic() >= typed[1]:
            self.finish_typing()
        return self._slider.value

    @value.setter
    def value(self, value: float) -> None:
        self._slider.value = min(max(self._low, value), self._high)
        self._show(self._slider.value)

    def finish_typing(self) -> None:
        typed, self._typed = self._typed, None
        if typed:
            self._slider.value = typed[0]

    def set_disabled(self, disabled: bool) -> None:
        self._slider.disabled = self._box.disabled = disabled

    def set_visible(self, visible: bool) -> None:
        self._marker.visible = self._slider.visible = self._box.visible = visible

    def _show(self, value: float) -> None:
        self._typed = None
        self._box.value = self._text = f"{value + 0:g}"
        self._before_typing = value
        self._mark(refused=False)

    def _mark(self, refused: bool) -> None:
        self.refusal = (
            f"{self._label} needs a number from {self._low:g} to {self._high:g}." * refused
        )
        self._marker.content = f'<span class="typed{" refused" * refused}"></span>'

    async def _on_drag(self, event: Any) -> None:
        if event.client is not None:
            self._show(self._slider.value)

    async def _on_typing(self, event: Any) -> None:
        if event.client is None:
            return
        earlier, self._text = self._text, self._box.value
        if not self._text.startswith(earlier) and not self.refusal:  # it begins another number
            self._before_typing = self.value
        try:
            value = float(self._text)
        except ValueError:
            value = math.nan
        if in_range := self._low <= value <= self._high:
            self._typed = value, time.monotonic() + _TYPING_S
        else:
            self._typed, self._slider.value = None, self._before_typing
        self._mark(refused=not in_range)
