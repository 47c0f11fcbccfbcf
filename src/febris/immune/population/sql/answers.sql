-- Each patient's risk, and the alerts that Python raised for their situation. The twin of `Network.risk`.
{% from "immune/population/sql/masks.sql" import columns, same %}
WITH weighed AS (
    SELECT
        subject_id, age, last_seen, is_observed, {{ columns("profiles.has", words) }},
        whole.category_1, whole.category_2, whole.reasons,
        sure.log_ratio + {{ share }} * (whole.log_ratio - sure.log_ratio) AS log_ratio,
        concat_ws(
            ';',
            {% for group in groups %}{{ group.name }}.kinds, {% endfor %}

            CASE WHEN has_unread THEN '{{ alerts.MISSING_DATA }}' END
        ) AS alerts,
        {% for group in groups %}{{ group.name }}.is_urgent{{ " OR " if not loop.last }}{% endfor %} AS has_emergency,
        notices.has_died,
        notices.is_diagnosed
    FROM immune_situations AS profiles
    -- Each finds its row. With inner joins, DuckDB expects few and builds its hash tables of patients.
    LEFT JOIN immune_scores AS whole ON {{ same("whole.has", "profiles.has", words) }}
    LEFT JOIN immune_scores AS sure ON {{ same("sure.has", "profiles.sure", words) }}
{% for group in groups %}
    LEFT JOIN immune_{{ group.name }} AS {{ group.name }} ON {{ group.name }}.age_step = profiles.age_step
        AND {{ same(group.name ~ ".has", "profiles." ~ group.name, words) }}
{% endfor %}
),

judged AS (
    SELECT
        *,
        1 / (1 + exp(least(
            -({{ prior_log_odds }}) - CASE WHEN is_observed THEN {{ intercept }} + {{ slope }} * log_ratio ELSE log_ratio END,
            700e0
        ))) AS risk
    FROM weighed
)

SELECT
    subject_id,
    round(risk, 12) AS risk,
    round(risk, {{ DECIMALS }}) > CASE WHEN is_observed THEN {{ threshold }} ELSE {{ undated_threshold }} END
        AS flagged,
    category_1, category_2, alerts, age, has_emergency, has_died, is_diagnosed, last_seen, reasons,
    {{ columns("has", words) }}
FROM judged
