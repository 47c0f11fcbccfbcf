-- Counts that await a repeat, what is put down to a cause that is coded once, and the lesser findings
-- of one illness. The twin of `_discounts`.
WITH spells AS (
    SELECT
        child,
        mentions.slot,
        min(illness_rank) AS illness_rank,
        min(lone_slot) AS lone_slot,
        min(observed) AS began,
        bool_and(is_mild) AND max(observed) - min(observed) < {{ CONFIRMED_AFTER }} AS is_lone,
        bool_and(is_excused) AS is_excused,
        count(observed) = count(*)
            AND floor(max(observed) / {{ DAY }}) - floor(min(observed) / {{ DAY }}) <= min(illness_days) AS is_brief
    FROM immune_unexplained AS mentions
    JOIN immune_spells AS rules ON rules.slot = mentions.slot
    WHERE is_current AND (
        illness_rank IS NOT NULL OR lone_slot IS NOT NULL
{% if has_causes %}
        OR child IN (SELECT patient FROM immune_excused WHERE is_put_down)
{% endif %}
    )
    GROUP BY child, mentions.slot
    HAVING NOT bool_and(is_cleared)
),

acute AS (
    SELECT child, slot, illness_rank, began
    FROM spells
    WHERE is_brief AND NOT is_lone AND NOT is_excused AND illness_rank IS NOT NULL
)

SELECT child, slot, CASE WHEN is_lone THEN lone_slot END AS lone_slot FROM spells WHERE is_lone OR is_excused
UNION ALL
SELECT child, slot, NULL
FROM acute AS lesser
SEMI JOIN acute AS stronger
    ON stronger.child = lesser.child
    AND stronger.illness_rank < lesser.illness_rank
    AND abs(stronger.began - lesser.began) <= {{ ILLNESS_START }}
