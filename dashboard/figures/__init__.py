"""Charts, drawn from plain values with no store and no Streamlit.

`timeline` plots series across builds, `curves` plots a figure against a size, and `sparkline` draws a card's image.
`style` has their colours and layout, and `thinning` picks the points to draw of a long series.
"""
