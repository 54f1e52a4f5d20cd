//! The examples for gateways, racks, and prefill and decode.
