-- Runs once, on an empty volume. The image itself creates the database "temporal".
CREATE DATABASE temporal_visibility;

-- The store has its own user, so that a worker cannot touch Temporal's tables.
CREATE USER batonpass PASSWORD 'batonpass';
CREATE DATABASE batonpass OWNER batonpass;
