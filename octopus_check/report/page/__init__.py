"""The HTML report. `gathering` turns the evidence into plain `data`, and the rest only draws that."""
