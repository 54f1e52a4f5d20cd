//! Fleets whose clusters wait in a queue of Kueue.
