"""The ward list as the terminal shows it."""

from collections import Counter

from rich.text import Text

from febris.display.console import plain_table, stdout_console
from febris.display.prose import counted, excerpt
from febris.sepsis.advice import Urgency
from febris.sepsis.unit.bed import Bed, Priority
from febris.sepsis.unit.ward import WardList

_MARKS = {
    Priority.URGENT: ("URGENT", "bold red"),
    Priority.ACT: ("act", "yellow"),
    Priority.REVIEW: ("review", "cyan"),
    Priority.ROUTINE: ("routine", "dim"),
    Priority.NO_INFECTION: ("", "dim"),
}


def print_ward(listed: WardList) -> None:
    console, beds = stdout_console(), listed.beds
    tally = Counter(bed.priority for bed in beds)
    title = f"{counted(len(beds), 'patient')} at {listed.at:%Y-%m-%d %H:%M}"
    console.rule(Text(title, "bold"), align="left")
    for warning in listed.warnings:
        console.print(warning, style="bold red")
    if not beds:
        console.print("Nobody was in the unit then. For another time, give --at.")
        return
    if notice := listed.simulation_notice:
        console.print(notice, style="bold reverse yellow")
    console.print(
        f"{tally[Priority.URGENT]} urgent, {tally[Priority.ACT]} to start or change, "
        f"{tally[Priority.REVIEW]} to review."
    )
    table = plain_table("", "Patient", "Running", "Day", "Cultures", "Advice")
    table.show_lines = True
    table.columns[1].max_width, table.columns[2].width, table.columns[-1].width = 12, 23, 30
    for bed in beds:
        table.add_row(
            Text(*_MARKS[bed.priority]) + ("\nnew" if listed.last_round and bed.is_new else ""),
            excerpt(bed.subject_id),
            "\n".join(bed.drugs),
            str(bed.day_of_therapy or ""),
            _cultures(bed),
            _advice(bed),
        )
    console.print(table)
    closing = "For the reasons: febris sepsis recommend SOURCE --subject ID --at TIME."
    console.print(f"{listed.trained_on} {closing}".strip(), style="dim")


def _cultures(bed: Bed) -> Text:
    cultures, shown = bed.cultures, bed.cultures_shown
    lines = [
        Text(f"{line.specimen}: {line.result}", "bold" if line.has_pathogen else "")
        for line in cultures[:shown]
    ]
    if len(cultures) > shown:
        lines.append(Text(f"and {len(cultures) - shown} more", "dim"))
    return Text("\n").join(lines)


def _advice(bed: Bed) -> Text:
    is_faint = bed.is_quiet or bed.priority is Priority.NO_INFECTION
    lines = [Text(bed.headline, "dim" if is_faint else "bold")]
    if bed.items and (response := bed.items[0].standing):
        lines.append(Text(response, "dim"))
    lines += (Text(notice.message, "red") for notice in bed.notices)
    for urgency, style in ((Urgency.CRITICAL, "red"), (Urgency.WARNING, "yellow")):
        if titles := dict.fromkeys(one.title for one in bed.alerts if one.urgency is urgency):
            lines.append(Text(f"{'. '.join(titles)}.", style))
    if bed.silent_since:
        lines.append(Text(f"Nothing charted since {bed.silent_since:%Y-%m-%d %H:%M}.", "yellow"))
    return Text("\n").join(lines)
