"""Pictures of the table: a scene, drawn as SVG or pixels in one layout, or as HTML."""
