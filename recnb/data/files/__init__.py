"""Users' own tables. What is certain is read; the rest is refused, with the lines to settle it.

`reader` is the way in, and `folder` finds its files. A file is unpacked (`archives`), split into
cells (`text`, `layout`), and its columns get their roles (`header`, `columns`, `names`). Then the
cells become ids and numbers (`cells`), `dates`, `ratings` and `lists`.
"""
