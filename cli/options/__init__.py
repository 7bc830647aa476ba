"""What commands share: common.py for the store and output, filters.py for stored runs, workload.py for measuring."""
