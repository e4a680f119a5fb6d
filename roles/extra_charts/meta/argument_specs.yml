---
argument_specs:
  main:
    short_description: Install other Helm charts
    options:
      extra_charts:
        description: The releases. docs/charts.md has examples.
        type: list
        elements: dict
        options:
          name: {description: The release., type: str, required: true}
          chart: {description: "A folder or archive beside the inventory, an oci:// address, or a name in the repository.", type: str}
          repository: {description: The URL of a chart repository., type: str}
          version: {description: The version of a chart that is downloaded., type: str}
          namespace: {description: "By default, the release's name.", type: str}
          values: {description: The chart's values., type: dict}
          secret_values: {description: More values that stay out of logs., type: dict}
          early: {description: "Install it before jobkit's own charts, as a CNI or a storage driver needs.", type: bool}
          wait: {description: "Wait until its pods are ready, as by default.", type: bool}
          state: {description: Whether it should be installed., type: str, choices: [present, absent]}
