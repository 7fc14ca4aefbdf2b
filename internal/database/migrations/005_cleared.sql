-- Whether a reset found any usage. It is NULL for the other kinds.
ALTER TABLE sluice_operator_actions ADD COLUMN cleared BOOLEAN;
