//! Upgrades, backups and the doctor.
