"""What there may be to tell of the drugs, the cultures and the course.

The rows of `alerts.csv` say which of it is raised, how urgently and in what words.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from febris.display.prose import capital, duration, excerpt, listing
from febris.sepsis.advice.needs import Need, option_in, options_for
from febris.sepsis.advice.outcome import Action, Outcome
from febris.sepsis.advice.stages import Stages
from febris.sepsis.advice.wording import labelled
from febris.sepsis.formulary.spectrum import verdict
from febris.sepsis.microbiology.isolates import Isolate, grown
from febris.sepsis.microbiology.organisms import Role
from febris.sepsis.patient.infection import is_colonisation
from febris.sepsis.situation import Situation
from febris.sepsis.situation.facts import UNNAMED, Facts
from febris.sepsis.situation.limits import UNCONFIRMED, hazards
from febris.sepsis.situation.pathogens import DAY, usual_course
from febris.sepsis.situation.warnings import POSSIBLE, Reason

_MOST_NAMED = 6


class Finding(NamedTuple):
    name: str
    text: str
    subject: str = ""  # the drug that it is about, where there can be one for each
    source: str = ""
    is_old: bool = False  # It is then a note, and no longer an alert.


def findings(outcome: Outcome) -> Iterator[Finding]:
    yield from _of_drugs(outcome)
    yield from _of_needs(outcome)
    yield from _of_cultures(outcome.facts)
    if outcome.is_in_scope:
        yield from _of_course(outcome)


def _of_drugs(outcome: Outcome) -> Iterator[Finding]:
    facts, stages, advised = outcome.facts, outcome.stages, outcome.advised
    running, after = (*facts.treating, *facts.prophylaxis), advised.drugs if advised else ()
    for drug in dict.fromkeys((*running, *after)):
        yield from _harms(drug, drug in running, outcome)
    for hazard in (one for one in stages.safety.hazards if one.effect == "level"):
        for drug in hazard.drugs.intersection(running):
            yield Finding("high_level", hazard.why.message, drug, hazard.why.source)
    for one in facts.dosing.problems(d for d in facts.treating if d not in outcome.stop):
        yield Finding(one.rule, one.message, one.drug, one.source)
    for _, row in facts.formulary.pair_rules(after):
        if row.rule in facts.policy.alerting_pairs:
            yield Finding("risky_pair", row.note, row.rule, row.source)
    if UNNAMED in running:
        yield Finding("unnamed_drug", "")
    groups: dict[str, Iterable[str]] = {
        "oral_drug": facts.treatment.oral.intersection(after or running) - facts.policy.left_alone,
        "gut_only": [course.drug for course in facts.treatment.gut_only],
        "left_alone": set(facts.treating) - {*after, *outcome.stop} if advised else (),
    }
    yield from (Finding(name, facts.each_named(d)) for name, d in groups.items() if d)


def _harms(drug: str, is_running: bool, outcome: Outcome) -> Iterator[Finding]:
    facts, safety, advised = outcome.facts, outcome.stages.safety, outcome.advised
    if drug not in safety.doubtful and not outcome.forecast:
        return
    name = facts.formulary.label(drug)
    start = f"{name} is running." if is_running else f"{name} is advised."
    is_stopped = drug in outcome.stop
    way_out = _way_out(drug, outcome)
    for allergy in safety.allergies.get(drug, [])[:1]:
        way_out = way_out if is_stopped else "Choose another drug now."
        yield Finding("allergy", f"{start} {allergy.message} {way_out}", drug, allergy.source)
    # A drug that has run for days has shown itself tolerated.
    hours = [facts.hours_since(c.start) for c in facts.treatment.running if c.drug == drug]
    is_new = all(age < facts.policy.first_review_hours for age in hours) and not is_stopped
    for related in safety.related_allergies.get(drug, [])[:1] if is_new and advised else ():
        yield Finding("related_allergy", f"{start} {related.message}", drug, related.source)
    own = outcome.running.reasons + outcome.running.risks if outcome.running else ()
    limits = [*safety.limits(drug), *(r for r in own if r.drug == drug and r.is_forecast)]
    cautions = [one for one in safety.cautions(drug) if one.is_interaction and not is_stopped]
    if chart := [one for one in limits if one.is_interaction]:
        yield Finding("interaction", f"{start} {chart[0].message} {way_out}", drug, chart[0].source)
    elif cautions:
        kind = "interaction" if is_new else "known_interaction"
        yield Finding(kind, f"{start} {cautions[0].message}", drug, cautions[0].source)
    toxic = [one for one in dict.fromkeys(limits) if not one.is_interaction]
    watched = (one for one in safety.hazards if one.effect == "watch" and drug in one.drugs)
    if toxic:
        is_urgent = is_running and (is_stopped or not advised) and _is_new_harm(facts, drug, toxic)
        text = " ".join([start, *(one.message for one in toxic[:2]), way_out])
        yield Finding("new_toxicity" if is_urgent else "toxicity", text, drug, toxic[0].source)
    elif (hazard := next(watched, None)) and not is_stopped:
        text = f"{start} {hazard.why.message} Check its dose, and repeat the test daily."
        kind = "slight_toxicity" if hazard.is_slight else "toxicity"
        yield Finding(kind, text, drug, hazard.why.source)
    elif advised:
        foreseen = (r for r in advised.risks if r.drug == drug and r.rule.startswith(POSSIBLE))
        if risk := next(foreseen, None):
            text = f"{start} {risk.message} Check its dose, and repeat the test daily."
            yield Finding("possible_toxicity", text, drug, risk.source)


def _way_out(drug: str, outcome: Outcome) -> str:
    facts, stages, advised = outcome.facts, outcome.stages, outcome.advised
    if drug in outcome.stop:
        # A new drug for a need that this one never met is no replacement for it.
        met = (one.met_by(outcome.recommended or ()) for one in stages.needs if one.met_by([drug]))
        new = {one for option in met if option for one in option.drugs} - set(facts.treating)
        return f"Give {facts.named(new)} instead." if new else "Stop it."
    if outcome.action is None:
        return "It must not be stopped until a replacement is running."
    if outcome.action is Action.REVIEW:
        return "Stop it if the course is complete."
    if drug in stages.safety.waived or (advised and advised.drugs == (drug,)):
        return "Monitor it: no other drug would serve as well and be safer."
    return "Ask whether it can stop or be replaced."


def _is_new_harm(facts: Facts, drug: str, limits: list[Reason]) -> bool:
    """A limit is urgent on the day that it is passed. After that it is known, and managed."""

    def is_harm(reason: Reason) -> bool:
        is_unsure = reason.rule.startswith((UNCONFIRMED, "kdigo_urine", "dialysis"))
        return not (reason.is_forecast or is_unsure)

    if not any(map(is_harm, limits)):
        return False
    yesterday = facts.snapshot.at(facts.at - facts.policy.later_review)
    yesterday.keep_stay_of(facts.snapshot)
    before = (one for one in hazards(Situation(yesterday, facts.formulary)) if drug in one.drugs)
    return not any(one.effect == "limit" and is_harm(one.why) for one in before)


def _of_needs(outcome: Outcome) -> Iterator[Finding]:
    facts, stages, running = outcome.facts, outcome.stages, outcome.facts.treating
    missed = [need for need in stages.needs if need.pathogen and not need.met_by(running)]
    if fungi := [need for need in missed if need.pathogen and not need.pathogen.is_bacterium]:
        yield Finding("uncovered_fungus", listing(labelled(fungi)))
    if missed := missed if running else [need for need in missed if need not in fungi]:
        names = listing(labelled(missed))
        text = f"Nothing is running for {names}."
        if running:
            verb = "is not known to cover" if UNNAMED in running else "does not cover"
            text = f"{facts.formulary.name(running)} is running and {verb} {names}."
        if outcome.advised and (new := set(outcome.advised.drugs) - set(running)):
            text += f" Give {facts.named(new)}."
        is_urgent = any(_is_urgent(need, facts) for need in missed)
        yield Finding("resistant_pathogen" if is_urgent else "uncovered_pathogen", text)
    if unmet := [need for need in stages.plan.unmet if need.is_binding]:
        told = (f"Nothing here covers {n.description}. {elsewhere(n, stages)}" for n in unmet)
        yield Finding("unmet_need", " ".join(told), "", unmet[0].source)
    for row in dict.fromkeys(filter(None, (one.specialist_row for one in facts.pathogens))):
        names = _named(grown(one.isolate) for one in facts.pathogens if one.specialist_row == row)
        yield Finding("specialist", f"{capital(names)}. {row.note}".strip(), row.rule, row.source)


def _is_urgent(need: Need, facts: Facts) -> bool:
    """From a sterile site always. From elsewhere, if a running drug is known to fail."""
    pathogen, traits = need.pathogen, need.target.traits
    if pathogen is None or traits is None or pathogen.isolate.sample.specimen.is_sterile:
        return True
    if pathogen.source == "urine" and facts.infection.source != "urine":
        return False  # It may be no more than bacteriuria.
    found = [verdict(traits, drug, facts.site) for drug in facts.treating]
    is_possibly_covered = any(one and one.is_precaution for one in found)
    return bool(found) and pathogen.is_named and not is_possibly_covered


def elsewhere(need: Need, stages: Stages) -> str:
    """What would meet a need, from outside the drugs that can be advised."""
    facts = stages.facts
    safe = [one for one in need.options if stages.safety.barred.isdisjoint(one.drugs)]
    if running := option_in(tuple(safe), frozenset(facts.treating)):
        return f"{capital(facts.named(running.drugs))} is running and does: do not stop it."
    names = [facts.named(one.drugs) for one in safe[:3]]
    return f"Consider {listing(names, 'or')}." if names else "Ask an infection specialist."


def _named(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED} more"]
    return listing(distinct)


def _of_cultures(facts: Facts) -> Iterator[Finding]:
    groups: dict[str, list[Isolate]] = {}
    treated = {one.isolate.organism for one in (*facts.pathogens, *facts.past_pathogens)}
    for isolate in facts.isolates:
        if name := _untreated_growth(isolate, facts, isolate.organism in treated):
            groups.setdefault(name, []).append(isolate)
    pathogens = [pathogen.isolate for pathogen in facts.pathogens]
    groups["untested"] = [one for one in pathogens if not one.results]
    groups["unknown_specimen"] = [one for one in pathogens if not one.sample.specimen.key]
    groups["past"] = [pathogen.isolate for pathogen in facts.past_pathogens]
    for name, isolates in groups.items():
        if isolates:
            notes = (one.organism.note for one in isolates if one.organism and one.organism.note)
            text = " ".join([f"{capital(_named(map(grown, isolates)))}.", *dict.fromkeys(notes)])
            age = min(facts.hours_since(one.reported) for one in isolates)
            is_lasting = name in ("deep_non_bacterial", "unknown_organism")
            yield Finding(name, text, is_old=age >= facts.policy.culture_hours and not is_lasting)
    for sample in facts.snapshot.samples[-1:]:
        if sample.is_rejected and sample.specimen.is_sterile:
            yield Finding("rejected", excerpt(sample.written))
    if pending := [s for s in facts.snapshot.samples if s.is_pending and s.specimen.counts]:
        yield Finding("pending", _named(sorted(excerpt(s.written) or "unnamed" for s in pending)))


def _untreated_growth(isolate: Isolate, facts: Facts, is_treated: bool) -> str | None:
    organism, specimen = isolate.organism, isolate.sample.specimen
    if organism is None:
        return "unknown_organism"
    if isolate.needs_cover:
        return "colonisation" if not is_treated or is_colonisation(isolate, facts.record) else None
    if isolate.role is Role.NON_BACTERIAL:
        if organism.is_a("yeast"):
            return "yeast"
        return "deep_non_bacterial" if specimen.is_sterile else "non_bacterial"
    if isolate.role is Role.SEPARATE:
        return "separate_infection"
    if isolate.role is Role.SKIN:
        return "contaminant" if specimen.is_sterile else None
    return "carriage" if isolate.role is not Role.FLORA and not specimen.counts else None


def _of_course(outcome: Outcome) -> Iterator[Finding]:
    facts, stages = outcome.facts, outcome.stages
    therapy, usual = facts.treatment, facts.usual_course
    if facts.stay.onset is None and "no_treatment_needed" not in facts:
        yield Finding("not_sepsis", "")
    if courses := facts.for_colitis:
        colitis = usual_course(facts, {"c_difficile_alone"})
        day, names = (facts.at - courses[0].start) // DAY + 1, (c.drug for c in courses)
        text = f"Day {day} of oral {facts.each_named(names)}. C. difficile usually takes"
        yield Finding("colitis_course", f"{text} {colitis.days:g} days.", "", colitis.source)
    counted_from = " from source control" if usual.counted_from(facts).year > 1 else ""
    if usual.from_clearance and "blood" in facts:
        counted_from = " from the first negative blood culture"
        counted_from += "" if "cleared" in facts else ", which is not on record"
    norm = f"The usual course for {usual.label} is {usual.days:g} days{counted_from}."
    if therapy.ended:
        ago, lasted = duration(facts.at - therapy.ended), duration(facts.days_treated * DAY)
        text = f"Treatment stopped {ago} ago, after {lasted}. {norm}"
        yield Finding("stopped", text, "", usual.source)
    elif facts.treating:
        yield Finding("usual_course", f"Day {therapy.day} of treatment. {norm}", "", usual.source)
    if ends := facts.course_ends:
        yield Finding("end_date", f"{norm} It is reached on {ends:%Y-%m-%d}.", "", usual.source)
    narrowing = (one.drug for one in stages.plan.reasons if one.row.reason == "narrowing")
    narrowed = set(narrowing).intersection(outcome.stop)
    if is_narrowed := narrowed and not any(one.need for one in stages.plan.reasons):
        yield Finding("narrowed", facts.each_named(filter(None, narrowed)))
    if is_narrowed or (outcome.action is Action.REVIEW and facts.treating):
        yield Finding("less_treatment", "")
    if outcome.action is Action.CONTINUE and facts.treating:
        yield from _of_unchanged_drugs(stages)


def _of_unchanged_drugs(stages: Stages) -> Iterator[Finding]:
    facts, policy = stages.facts, stages.facts.policy
    serving = {d for need in stages.needs for one in need.options for d in one.drugs}
    for course in facts.treatment.running:
        hours = facts.hours_since(course.start) - policy.first_review_hours
        if course.drug in stages.plan.kept - serving - policy.left_alone and hours >= 0:
            name, is_old = facts.named([course.drug]), hours >= policy.later_review_hours
            yield Finding("unexplained_drug", name, course.drug, is_old=is_old)
    starts = sorted(course.start for course in facts.treatment.running if course.drug in serving)
    if len(starts) > 1 and facts.hours_since(starts[1]) > policy.pair_hours:
        names, length = facts.formulary.name(facts.treating), duration(facts.at - starts[1])
        yield Finding("long_combination", f"{names} has run for {length}.")
    if "may_go_oral" in facts and (oral := _oral_drugs(stages)):
        yield Finding("oral_option", facts.each_named(oral, "or"))


def _oral_drugs(stages: Stages) -> list[str]:
    """A few drugs that are absorbed, safe, and surely meet every binding need alone."""
    facts, preference = stages.facts, stages.facts.formulary.preference
    oral = suitable = facts.policy.oral_drugs - stages.safety.barred
    for need in (need for need in stages.needs if need.is_binding):
        sure = (one for one in options_for(need.target, oral, oral, facts.site) if not one.weakness)
        suitable &= {drug for one in sure if len(one.drugs) == 1 for drug in one.drugs}
    return sorted(suitable, key=lambda drug: (drug not in facts.treating, preference(drug)))[:2]
