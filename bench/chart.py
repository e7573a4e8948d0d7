"""A bar chart of ratios, in SVG."""

from html import escape

LEFT, UNIT, ROW, TOP, LONGEST = 190, 240, 20, 40, 2


def of_ratios(ratios):
    width, height = LEFT + LONGEST * UNIT + 60, TOP + ROW * len(ratios) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">',
             f'<rect width="{width}" height="{height}" fill="white"/>',
             f'<text x="{LEFT + UNIT}" y="22" text-anchor="middle" font-weight="bold">Weft / best peer: shorter is better, and the line is a tie</text>']
    for row, (label, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, min(ratio, LONGEST) * UNIT
        parts += [f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{escape(label)}</text>',
                  f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{ROW - 5}" fill="{"#2a7ab0" if ratio <= 1 else "#d1752b"}"/>',
                  f'<text x="{LEFT + length + 5:.0f}" y="{y + 12}">{ratio:.2f}</text>']
    parts.append(f'<path d="M{LEFT + UNIT} {TOP - 8}V{height - 8}" stroke="#666" stroke-dasharray="3"/></svg>')
    return "\n".join(parts) + "\n"
