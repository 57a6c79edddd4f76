CREATE TABLE stays (id bigint PRIMARY KEY, status text NOT NULL);
