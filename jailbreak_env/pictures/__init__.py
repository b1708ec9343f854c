"""Pictures of the table: one layout of plain shapes, drawn as SVG or as pixels."""
