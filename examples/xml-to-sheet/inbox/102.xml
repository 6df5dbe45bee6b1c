<?xml version="1.0" encoding="UTF-8"?>
<n:nfeProc xmlns:n="http://www.portalfiscal.inf.br/nfe" versao="4.00">
  <n:NFe>
    <n:infNFe Id="NFe35300311111111111111550010000001021000001020" versao="4.00">
      <n:ide><n:nNF>102</n:nNF><n:dhEmi>2030-03-02T22:30:00-03:00</n:dhEmi></n:ide>
      <n:emit><n:CNPJ>11111111111111</n:CNPJ><n:xNome>Fictícia Confecções</n:xNome></n:emit>
      <n:det nItem="1"><n:prod><n:xProd>Sprocket</n:xProd><n:vProd>1234.50</n:vProd></n:prod></n:det>
    </n:infNFe>
  </n:NFe>
</n:nfeProc>
