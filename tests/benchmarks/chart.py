"""The README's chart. It has no background, and only colours that show on both white and near-black."""

from .compare import best_peer
from .report import figure
from .venvs import BY_HAND, OURS

PANELS = [("cold", "process_s"), ("cold", "peak_bytes"), ("short", "cpu_s"), ("stream", "cpu_s")]
WIDTH, HEIGHT, LABEL, BAR, LINE = 370, 100, 108, 164, 20  # of one panel, in pixels
INK, ACCENT = "#757e89", "#2a7de1"


def draw(results):
    """A panel of bars for each headline row that was measured, or else for the rows that were."""
    rows = [row for row in results if (row.workload, row.key) in PANELS] or list(results)
    width, height = WIDTH * min(2, len(rows)), HEIGHT * ((len(rows) + 1) // 2) - 12
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" '
        'font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13">',
        f"<title>What {OURS} costs beside other ways to run an agent. Shorter is better.</title>",
    ]
    for index, row in enumerate(rows):
        lines.append(f'<g transform="translate({index % 2 * WIDTH} {index // 2 * HEIGHT})">')
        lines += [f'<text y="14" font-weight="600">{row.title}</text>', *_bars(row, results[row]), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _bars(row, figures):
    drivers = list(filter(None, [OURS, BY_HAND, best_peer(figures)]))
    longest = max(figures[driver] for driver in drivers)
    for index, driver in enumerate(drivers):
        y, length = 24 + index * LINE, BAR * figures[driver] / longest
        label = "requests loop" if driver == BY_HAND else driver
        yield f'<g fill="{ACCENT}" font-weight="600">' if driver == OURS else "<g>"
        yield f'<text y="{y + 11}">{label}</text>'
        yield f'<rect x="{LABEL}" y="{y}" width="{length:.1f}" height="13" rx="2"/>'
        yield f'<text x="{LABEL + length + 6:.1f}" y="{y + 11}">{figure(figures[driver])} {row.unit}</text>'
        yield "</g>"
