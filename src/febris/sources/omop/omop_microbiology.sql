CREATE OR REPLACE TEMP TABLE omop_microbiology AS
WITH named AS (SELECT written, meaning AS kind FROM omop_named WHERE meaning IS NOT NULL),
cultures AS (
    SELECT
        subject_id, code, row_id, dated, time, available_time,
        kind IS NOT DISTINCT FROM 'gene' AS is_gene,
        -- A test's name may say less than the specimen's, as "fungal culture" does.
        coalesce(
            CASE WHEN NOT regexp_matches(meaning, '(?i)^specimen$|cultur|assay') THEN meaning END,
            specimen, CASE WHEN regexp_matches(source_value, '\pL') AND NOT is_gene THEN source_value END, meaning
        ) || CASE WHEN is_screen THEN ' (screen)' ELSE '' END AS specimen,
        CASE
            WHEN says = 'NEGATIVE' AND kind IS NOT NULL THEN concat_ws(' ', test, 'not detected')
            WHEN says = 'NEGATIVE' THEN 'no growth'
            WHEN says IN ('DENIAL', 'PENDING', 'NOT_DONE') THEN answer
        END AS text_value,
        CASE says WHEN 'POSITIVE' THEN concat_ws(': ', test, answer) WHEN 'FINDING' THEN answer END
            AS organism
    FROM omop_tests
    LEFT JOIN (SELECT written AS answer, meaning AS says FROM omop_answers) USING (answer)
    LEFT JOIN named ON written = test
    -- A screen is no sign of suspected infection, but what it grew is worth knowing, and so is
    -- a negative screen for MRSA, which lets a drug be stopped.
    WHERE code = 'culture'
        AND (NOT is_screen OR organism IS NOT NULL
            OR says IN ('NEGATIVE', 'DENIAL') AND regexp_matches(concat(test, source_value, answer), '(?i)mrsa|aureus'))
        AND (is_observation IS NULL OR answer IN (SELECT written FROM named))
),
isolates AS (
    SELECT *, count(DISTINCT (specimen, organism)) OVER (PARTITION BY subject_id, dated) AS together
    FROM cultures WHERE organism IS NOT NULL AND NOT is_gene
),
orders AS (
    SELECT subject_id, time, value AS specimen
    FROM omop_procedures
    WHERE code = 'culture'
        AND match_culture_purpose(concat(source_value, ' ', value)) IS DISTINCT FROM 'surveillance'
    UNION
    SELECT subject_id, time, specimen
    FROM omop_specimens WHERE match_culture_purpose(specimen) = 'diagnostic'
)
SELECT subject_id, time, available_time, specimen, organism, code, text_value FROM cultures
UNION ALL BY NAME
SELECT
    tests.subject_id,
    coalesce(linked.time, alone.time, tests.time) AS time,
    CASE WHEN tests.dated > coalesce(linked.time, alone.time) THEN tests.dated END AS available_time,
    coalesce(linked.specimen, alone.specimen) AS specimen,
    coalesce(linked.organism, alone.organism) AS organism,
    tests.code, meaning AS antibiotic, nullif(answer, '') AS text_value
FROM omop_tests AS tests
LEFT JOIN isolates AS linked ON linked.subject_id = tests.subject_id AND linked.row_id = tests.parent_id
LEFT JOIN (SELECT DISTINCT subject_id, dated, time, specimen, organism FROM isolates WHERE together = 1) AS alone
    ON alone.subject_id = tests.subject_id AND alone.dated = tests.dated
WHERE tests.code = 'susceptibility'
UNION ALL BY NAME
SELECT orders.*, 'culture' AS code FROM orders ANTI JOIN cultures USING (subject_id, time);
