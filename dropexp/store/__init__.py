"""The only owner of paths and formats under the results directory. See docs/store.md."""
