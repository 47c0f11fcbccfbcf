-- One row a patient, with their slots as bits: `has` holds all, and `sure` all but the tentative.
-- With the steps before it, this is the twin of `Evidence`.
{% from "immune/population/sql/masks.sql" import age %}
{% set beyond = words | length * WORD %}
{% macro bits(first) %}
bit_or(
        CASE WHEN slot >= {{ first }} AND slot < {{ first + WORD }}
        THEN CAST(1 AS BIGINT) << CAST(slot - {{ first }} AS INT) ELSE 0 END
    )
{%- endmacro %}
WITH slots AS (
    SELECT subject_id, slot FROM immune_unexplained WHERE is_current AND NOT is_cleared
    UNION ALL SELECT subject_id, slot FROM immune_recurrent
    UNION ALL SELECT subject_id, slot FROM immune_syndromes
    UNION ALL SELECT subject_id, lone_slot FROM immune_tentative WHERE lone_slot IS NOT NULL
    UNION ALL
    SELECT subject_id, recent_slot
    FROM immune_unexplained AS mentions
    JOIN immune_recents AS recents ON recents.slot = mentions.slot
    WHERE ago <= span AND mentions.normals < recents.normals
{% if has_results %}
    UNION ALL
    SELECT subject_id, absent_slot FROM immune_results
    WHERE verdict = 0 AND observed = last_normal AND last_normal > last_other AND holds
{% endif %}
{% if has_causes %}
    UNION ALL SELECT patient, {{ explained }} FROM immune_excused WHERE is_explained AND was_current
    UNION ALL SELECT subject_id, confirmed_slot FROM immune_confirmed WHERE confirmed_slot IS NOT NULL
{% endif %}
{% if not is_plain %}
    UNION ALL SELECT subject_id, slot + {{ beyond }} FROM immune_tentative
{% endif %}
),

filled AS (
    SELECT
        subject_id, 0 AS slot, {{ age("cutoff", YEAR) }} AS age, last_seen, is_observed,
        first_unread <= cutoff AS has_unread
    FROM {{ patients }}
    UNION ALL SELECT subject_id, slot, NULL, NULL, NULL, NULL FROM slots
{% if has_results %}
    UNION ALL SELECT subject_id, 0, NULL, NULL, NULL, true FROM immune_clashes
{% endif %}
)

SELECT
    subject_id,
{% for w in words %}
    {{ bits(w * WORD) }} AS has{{ w }},
{% endfor %}
{% for w in words %}
    {{ bits(w * WORD) }}{% if w in tentative_words %} & ~{{ bits(beyond + w * WORD) }}{% endif %} AS sure{{ w }},
{% endfor %}
    max(age) AS age,
    bool_or(is_observed) AS is_observed,
    max(last_seen) AS last_seen,
    bool_or(has_unread) AS has_unread
FROM filled
GROUP BY subject_id
