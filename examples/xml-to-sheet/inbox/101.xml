<?xml version="1.0" encoding="UTF-8"?>
<nfeProc xmlns="http://www.portalfiscal.inf.br/nfe" versao="4.00">
  <NFe>
    <infNFe Id="NFe35300300000000000000550010000001011000001010" versao="4.00">
      <ide><nNF>101</nNF><dhEmi>2030-03-01T22:30:00-03:00</dhEmi></ide>
      <emit><CNPJ>00000000000000</CNPJ><xNome>Padaria Exemplo &amp; Cia</xNome></emit>
      <det nItem="1"><prod><xProd>Widget</xProd><vProd>0.10</vProd></prod></det>
      <det nItem="2"><prod><xProd>Gadget</xProd><vProd>0.20</vProd></prod></det>
    </infNFe>
  </NFe>
</nfeProc>
