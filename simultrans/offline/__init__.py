"""Input that is all there from the start: lines, subtitle files and recorded talks."""
