-- The answer for each distinct set of slots. The twin of `Network.log_ratio` and `top`.
{% from "immune/population/sql/masks.sql" import columns, meet, same %}
{% set has = columns("has", words) %}
WITH settled AS (
    SELECT
        sets.*,
        {% for w in words %}has{{ w }} & ~dropped{{ w }} AS kept{{ w }}{{ ", " if not loop.last }}{% endfor %}

    FROM immune_sets AS sets
    JOIN immune_overlaps AS verdicts ON {{ same("verdicts.contested", "sets.contested", words) }}
),

summed AS (
    SELECT
        {{ has }},
        sum(weight) AS log_ratio,
{% if is_spark %}
        slice(array_sort(array_agg(reason)), 1, {{ most_reasons }}) AS reasons,
{% else %}
        min(reason, {{ most_reasons }}) AS reasons,
{% endif %}
        -- The slot that everyone has carries the categories' starting totals.
{% for c in categories %}
        round(sum(pull{{ c }}), {{ DECIMALS }}) AS total{{ c }},
{% endfor %}
        bool_or(guides) AS is_guided
    FROM settled
    JOIN immune_slots AS slots ON {{ meet("kept", "own", words) }}
    GROUP BY {{ has }}
),

ranked AS (
    SELECT
        *,
{% for c in categories %}
        is_guided AND {% for d in categories %}CAST(total{{ d }} >= total{{ c }} AS INT){{ " + " if not loop.last }}{% endfor %} <= 2
            AS is_top{{ c }},
{% endfor %}
        greatest({{ columns("total", categories) }}) AS best
    FROM summed
),

led AS (
    SELECT
        *,
        CASE {% for c in categories %}WHEN is_top{{ c }} AND total{{ c }} = best THEN {{ c }} {% endfor %}END AS leader
    FROM ranked
)

SELECT
    {{ has }},
    log_ratio,
{% if is_spark %}
    nullif(array_join(transform(reasons, text -> substr(text, 5)), '; '), '')
{% else %}
    array_to_string(list_transform(reasons, lambda text: text[5:]), '; ')
{% endif %}
        AS reasons,
    firsts.name AS category_1,
    seconds.name AS category_2
FROM led
LEFT JOIN immune_categories AS firsts ON firsts.place = leader
LEFT JOIN immune_categories AS seconds ON seconds.place =
    CASE {% for c in categories %}WHEN is_top{{ c }} AND leader <> {{ c }} THEN {{ c }} {% endfor %}END
