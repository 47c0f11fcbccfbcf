CREATE OR REPLACE TEMP MACRO local_time(cell) AS CASE
    WHEN cell LIKE '____-%' THEN cell::TIMESTAMP
    WHEN regexp_matches(cell, '^{{ serial }}')
        THEN TIMESTAMP '1899-12-30' + to_seconds(round(cell::DOUBLE * 86400))
    ELSE strptime(nullif(regexp_replace(cell, '^{{ day_and_month }}', '\1/\2/\3'), ''), [{{ forms }}])
END;
