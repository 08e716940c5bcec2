"""pyzil and web3.py against the testnet that run.sh started."""

import json
import os
import unittest
from pathlib import Path

from pyzil.account import Account
from pyzil.zilliqa import chain
from web3 import Web3
from web3.middleware import SignAndSendRawMiddlewareBuilder

TESTNET = json.loads(Path(os.environ["TESTNET"], "network.json").read_text())


class Pyzil(unittest.TestCase):
    def test_sends_confirms_and_reads_back_a_transfer(self) -> None:
        chain_id = TESTNET["chain_id"]
        chain.set_active_chain(chain.BlockChain(TESTNET["rpc"], version=chain_id << 16 | 1, network_id=chain_id))
        sender, payee = Account(private_key=TESTNET["accounts"][4]["private_key"]), Account.generate()
        self.assertEqual(payee.get_balance(), 0)

        sent = sender.transfer(payee.bech32_address, zils=15, gas_limit=50, confirm=True, timeout=60, sleep=0.1)

        self.assertTrue(sent["receipt"]["success"])
        self.assertEqual((sent["toAddr"], sent["amount"]), (payee.address, str(15 * 10**12)))
        self.assertEqual((payee.get_balance(), sender.get_nonce()), (15, 1))


class Web3Py(unittest.TestCase):
    def test_sends_confirms_and_reads_back_a_transfer(self) -> None:
        web3 = Web3(Web3.HTTPProvider(TESTNET["rpc"]))
        self.assertTrue(web3.is_connected())
        sender, payee = web3.eth.account.from_key(TESTNET["accounts"][5]["private_key"]), web3.eth.account.create()
        web3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(sender), layer=0)
        before, value = web3.eth.get_balance(sender.address), Web3.to_wei(15, "ether")

        sent = web3.eth.send_transaction({"from": sender.address, "to": payee.address, "value": value})
        receipt = web3.eth.wait_for_transaction_receipt(sent, timeout=60)

        fee = receipt["gasUsed"] * receipt["effectiveGasPrice"]
        self.assertEqual(receipt["status"], 1)
        self.assertEqual(web3.eth.get_balance(payee.address), value)
        self.assertEqual(web3.eth.get_balance(sender.address), before - value - fee)
        block = web3.eth.get_block(receipt["blockHash"], full_transactions=True)
        self.assertIn(web3.eth.get_transaction(sent), block["transactions"])
