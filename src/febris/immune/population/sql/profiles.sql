-- One row a patient, with their slots as bits: `has` holds all, and `sure` all but the tentative.
-- With the steps before it, this is the twin of `Evidence`.
{% from "immune/population/sql/masks.sql" import age %}
{% macro bits(w, condition) %}
bit_or(CASE WHEN {{ condition }} AND slot >= {{ w * WORD }} AND slot < {{ (w + 1) * WORD }}
            THEN CAST(1 AS BIGINT) << (slot - {{ w * WORD }}) ELSE 0 END)
{%- endmacro %}
{% macro shows(sign) %}
(0{% for mask in sign %}{% if mask %} | (signs{{ loop.index0 }} & {{ mask }}){% endif %}{% endfor %}) <> 0
{%- endmacro %}
WITH others AS (
    SELECT child, lone_slot AS slot FROM immune_tentative WHERE lone_slot IS NOT NULL
    UNION ALL
    SELECT child, recent_slot
    FROM immune_unexplained AS mentions
    JOIN immune_recents AS recents ON recents.slot = mentions.slot
    WHERE ago <= span AND mentions.normals < recents.normals
{% if has_results %}
    UNION ALL
    SELECT child, absent_slot FROM immune_results
    WHERE verdict = 0 AND observed = last_normal AND last_normal > last_other AND holds
{% endif %}
{% if has_causes %}
    UNION ALL SELECT patient, {{ slots.places[explained] }} FROM immune_excused WHERE is_explained AND was_current
    UNION ALL SELECT child, confirmed_slot FROM immune_confirmed WHERE confirmed_slot IS NOT NULL
{% endif %}
),

-- A sign of a syndrome counts however old it is.
slots AS (
    SELECT child, slot, is_current, NOT is_excused AS is_sign, false AS is_tentative
    FROM immune_unexplained WHERE NOT is_cleared
    UNION ALL SELECT child, slot, true, true, false FROM immune_recurrent
    UNION ALL SELECT child, slot, true, false, false FROM others
{% if not is_plain %}
    UNION ALL SELECT child, slot, false, false, true FROM immune_tentative
{% endif %}
),

gathered AS (
    SELECT
{% for w in words %}
        {{ bits(w, "is_current") }} AS seen{{ w }},
        {{ bits(w, "is_sign") }} AS signs{{ w }},
        {{ bits(w, "is_tentative") if w in slots.tentative_words else "CAST(0 AS BIGINT)" }} AS tentative{{ w }},
{% endfor %}
        child
    FROM slots
    GROUP BY child
),

-- The twin of `_add_syndromes`.
assembled AS (
    SELECT
{% for w in words %}
        seen{{ w }}
{% for own, needed, some, least in slots.syndromes if own[w] %}
            | CASE WHEN {% for sign in needed %}{{ shows(sign) }} AND {% endfor %}
                0{% for sign in some %} + CAST({{ shows(sign) }} AS INT){% endfor %} >= {{ least }}
                THEN {{ own[w] }} ELSE 0 END
{% endfor %}
            AS found{{ w }},
        tentative{{ w }},
{% endfor %}
        child
    FROM gathered
)

-- Everyone has the first slot.
SELECT
    subject_id,
{% for w in words %}
    coalesce(found{{ w }}, 0){{ " | 1" if loop.first }} AS has{{ w }},
    coalesce(found{{ w }} & ~tentative{{ w }}, 0){{ " | 1" if loop.first }} AS sure{{ w }},
{% endfor %}
    {{ age("cutoff", YEAR) }} AS age,
    is_observed,
    last_seen,
    first_unread <= cutoff{{ " OR patients.child IN (SELECT child FROM immune_clashes)" if has_results }} AS has_unread
FROM {{ patients }} AS patients
LEFT JOIN assembled ON assembled.child = patients.child
