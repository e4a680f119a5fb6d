physicalCluster:
  skuTypes:
    A100: {gpu: 1, cpu: 2, memory: 8Gi}
  cellTypes:
    PAIR: {childCellType: A100, childCellNumber: 2}
    NODE: {childCellType: PAIR, childCellNumber: 2, isNodeLevel: true}
  physicalCells:
    - {cellType: NODE, cellAddress: a}
    - {cellType: NODE, cellAddress: b, pinnedCellId: kept}
virtualClusters:
  default:
    virtualCells: [{cellType: NODE.PAIR, cellNumber: 1}]
  nlp:
    virtualCells: [{cellType: NODE.PAIR, cellNumber: 1}]
    pinnedCells: [{pinnedCellId: kept}]
