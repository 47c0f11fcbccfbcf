-- The mentions at whose time a cause held, and what that does to them. The twin of `_unexplained`.
SELECT
    mentions.child AS patient,
    mentions.slot AS excused_slot,
    coalesce(mentions.observed, -1e18) AS excused_time,
    bool_or(is_current) AS was_current,
    bool_or(is_confirmed AND NOT softens) AS is_explained,
    bool_or(is_confirmed AND softens) AS is_softened,
    bool_or(NOT softens AND (is_once OR (
        is_passing AND NOT is_result
        AND floor(mentions.observed / {{ DAY }}) = floor(causes.observed / {{ DAY }})
    ))) AS is_put_down
FROM immune_unrefuted AS mentions
JOIN (
    SELECT DISTINCT
        hits.child, slot, observed, {{ "ended" if has_implied else "observed" }} AS ended,
        cause_slot IS NOT NULL AS is_confirmed
    FROM immune_hits AS hits
    LEFT JOIN immune_confirmed AS confirmed ON confirmed.child = hits.child AND cause_slot = slot
    WHERE slot < 0
) AS causes ON causes.child = mentions.child
-- With one key for both, each patient's mentions meet their own causes before the rules multiply them.
JOIN immune_explanations AS rules
    ON rules.cause_slot * 65536 + rules.finding_slot = causes.slot * 65536 + mentions.slot
WHERE coalesce(age >= from_age AND age < to_age, is_ageless)
    AND CASE
        WHEN mentions.observed IS NULL OR causes.observed IS NULL THEN is_long_term
        ELSE mentions.observed BETWEEN causes.observed - lead_time AND causes.ended + tail_time
    END
GROUP BY 1, 2, 3
