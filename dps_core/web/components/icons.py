"""Icons, drawn by assets/icons.css in the colour of the text around them."""

from dash import html


def icon(name: str, size: int = 16) -> html.Span:
    return html.Span(className=f"icon icon-{name}", style={"width": size, "height": size})
