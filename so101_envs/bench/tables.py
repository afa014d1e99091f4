"""Results as text: for the terminal, and as Markdown for the docs."""

from collections.abc import Sequence

from so101_envs.bench.results import Results, Row, cases, grouped, title


def plain(results: Results) -> str:
    """List every row, with its spread and its ratio to the first row of its case."""
    lines = [title(results)]
    width = max(len(row["name"]) for row in results["rows"])
    for case, rows in cases(results).items():
        lines.append(f"\n{case}")
        for row in rows:
            if row["status"] != "ok":
                lines.append(f"  {row['name']:{width}}  {row['status']}: {row['detail']}")
                continue
            deviation = row["seconds"]["deviation"]
            spread = "" if deviation is None else f"±{deviation / row['seconds']['mean']:.1%}"
            first = rows[0].get("rate")
            ratio = f"{row['rate'] / first:.2f}x" if first and row is not rows[0] else ""
            line = f"  {row['name']:{width}}  {row['rate']:>12,.0f} {spread:7} {ratio:>7}"
            lines.append(f"{line}  {row.get('detail', '')}".rstrip())
    return "\n".join([*lines, "", results["note"]])


def markdown(results: Results) -> str:
    """Give a table of rates, and a second one if the rows count simulated time too."""
    if results["benchmark"] == "physics":
        runs = grouped(results["rows"], "run")
        parts = [f"{run}:\n\n" * bool(run) + _by_engine(rows) for run, rows in runs.items()]
    else:
        parts = [_by_case(results, "rate")]
    if any("simulated_rate" in row for row in results["rows"]):
        parts += ["Simulated seconds per second:", _by_case(results, "simulated_rate")]
    return "\n\n".join([f"{title(results)}:", *parts])


def _by_case(results: Results, key: str) -> str:
    names = list(grouped(results["rows"], "name"))
    lines = [["Case", *names]]
    for case, rows in cases(results).items():
        cells = {row["name"]: _cell(row, key, rows[0]) for row in rows}
        lines.append([case, *(cells.get(name, "") for name in names)])
    return _lay_out(lines)


def _by_engine(rows: Sequence[Row]) -> str:
    lines = [["Engine", "Version", "Device", *grouped(rows, "case"), "Off by"]]
    for name, own in grouped(rows, "name").items():
        about = [next((r[key] for r in own if key in r), "") for key in ("version", "device")]
        errors = [row["qpos_error"] for row in own if "qpos_error" in row]
        rates = [_cell(row, "rate", row) for row in own]
        lines.append([name, *about, *rates, f"{max(errors):.1g}" if errors else ""])
    return _lay_out(lines)


def _cell(row: Row, key: str, baseline: Row) -> str:
    if row["status"] != "ok":
        return row["status"]
    rounded = float(f"{row[key]:.3g}")
    text = f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
    if row is baseline or baseline["status"] != "ok":
        return text
    ratio = row[key] / baseline[key]
    return f"{text} ({ratio:.{2 if ratio < 2 else 1}f}\N{MULTIPLICATION SIGN})"


def _lay_out(lines: list[list[str]]) -> str:
    header, *body = ("| " + " | ".join(cells) + " |" for cells in lines)
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body])
