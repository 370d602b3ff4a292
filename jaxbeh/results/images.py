"""A figure as the bytes of a file."""

import io
import warnings

import matplotlib as mpl
from matplotlib import font_manager, ft2font, text
from matplotlib.figure import Figure

from jaxbeh.results.rulers import use_rulers


def image(figure: Figure, form: str) -> bytes:
    """As `"svg"`, `"pdf"` or `"png"`. An SVG leaves its text to the viewer's own fonts."""
    buffer = io.BytesIO()
    # Journals ask for TrueType fonts in a PDF.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "jaxbeh", "pdf.fonttype": 42}
    if form != "svg":
        _with_every_letter(figure)
    use_rulers(figure)
    blank = dict.fromkeys(["Date", "Creator", "Type", "Format"]) if form == "svg" else None
    with mpl.rc_context(settings), warnings.catch_warnings():  # pyright: ignore[reportArgumentType]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=form, dpi=150 if form == "svg" else 300, metadata=blank)
    return buffer.getvalue()


def _with_every_letter(figure: Figure) -> None:
    """Letters that the usual font lacks come from installed fonts that have them."""
    for ax in figure.axes:
        ax.get_xticklabels()  # Until they are asked for, they have no text.
    texts = figure.findobj(text.Text)
    usual = ft2font.FT2Font(font_manager.findfont(font_manager.FontProperties()))
    lacking = {
        x for own in texts for x in own.get_text() if x > "~" and not usual.get_char_index(ord(x))
    }
    for font in font_manager.fontManager.ttflist if lacking else ():
        has = ft2font.FT2Font(font.fname).get_char_index
        found = {x for x in lacking if has(ord(x))} if "Last Resort" not in font.name else set()
        for own in texts if found else ():
            own.set_fontfamily([*own.get_fontfamily(), font.name])
        lacking -= found
